// A workgroup joins what the slices have left, runs the job from its first filter on, and writes the answer.

var<workgroup> survivors: atomic<u32>;

fn joined_measure(first_slice: u32) -> Measure {
    var joined = slices[first_slice].measure;
    for (var slice = first_slice + 1; slice < first_slice + slice_count(); slice++) {
        let part = slices[slice].measure;
        let highest = max(joined.highest, part.highest);
        let total = joined.total * odds(joined.highest, highest) + part.total * odds(part.highest, highest);
        joined = Measure(highest, total);
    }
    return joined;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    let job = jobs[group.y];
    let first_slice = group.y * slice_count();
    lane = index;
    list = first_slice * SLICE + lane;
    for (var slice = 0u; slice < slice_count(); slice++) {
        let count = slices[first_slice + slice].lengths[lane];
        for (var i = 0u; i < count; i++) {
            push(nth(slice * SLICE_DEPTH + i));
        }
    }

    var has_filtered = false;
    for (var at = job.steps; at < job.end; at = after(at)) {
        if !is_pointwise(at) {
            run_filter(at);
            has_filtered = true;
        } else if has_filtered {
            run_pointwise(at);
        }
    }

    let row = job.row * vocab_size;
    let target_count = job.steps - job.targets;
    let targets = job.answer + 4;
    for (var i = lane; i < target_count; i += LANES) {
        answers[targets + i] = logits[row + program[job.targets + i]];
    }
    for (var i = 0u; i < len; i++) {
        let candidate = nth(i);
        let out = targets + target_count + 3 * atomicAdd(&survivors, 1);
        answers[out] = candidate.token;
        answers[out + 1] = bitcast<u32>(candidate.logit);
        answers[out + 2] = logits[row + candidate.token];
    }
    workgroupBarrier();
    if lane == 0 {
        answers[job.answer] = logits[row];
        answers[job.answer + 1] = atomicLoad(&survivors);
        if job.measures != 0 {
            let measure = joined_measure(first_slice);
            answers[job.answer + 2] = bitcast<u32>(measure.highest);
            answers[job.answer + 3] = bitcast<u32>(measure.total);
        }
    }
}
