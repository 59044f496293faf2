// A workgroup runs the start of a job on one slice of its row. What a filter drops from a slice it would drop from the
// whole row too, but for top-p.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    let job = jobs[group.y];
    let slice = group.y * slice_count() + group.x;
    lane = index;
    list = slice * SLICE + lane;
    for (var token = group.x * SLICE + lane; token < min((group.x + 1) * SLICE, vocab_size); token += LANES) {
        let bits = logits[job.row * vocab_size + token];
        if is_finite(bits) {
            push(Candidate(token, bitcast<f32>(bits)));
        }
    }

    if job.measures != 0 {
        let highest = likeliest().logit;
        let measure = Measure(highest, total_odds(highest));
        if lane == 0 {
            slices[slice].measure = measure;
        }
    }
    var at = job.steps;
    for (; is_pointwise(at); at = after(at)) {
        run_pointwise(at);
    }
    if program[at] != TOP_P {
        run_filter(at);
    }
    slices[slice].lengths[lane] = len;
}
