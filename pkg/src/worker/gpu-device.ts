// Makes the calls to WebGPU for `crates/webgpu/src/device.rs`, and turns WebGPU's late errors into rejections.

import { messageOf, type WeftErrorCode } from "../shared/errors.js";

// The flags of `GPUBufferUsage` and `GPUShaderStage`, which are no globals in Node.
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];
const COMPUTE = 4;
/** By the numbers of `Access` in `device.rs`. */
const BINDING_TYPES = ["uniform", "read-only-storage", "storage"] as const;
/** An invalid buffer also fails whatever uses it, so a lack of memory comes first. */
const ERROR_FILTERS = ["out-of-memory", "validation", "internal"] as const;
/** Shaders count bytes in 32 bits. */
const MAX_BINDING_BYTES = 2 ** 30;
/** After a read the GPU is idle. It gets this many dispatches at once, and more each time their number has doubled. */
const FIRST_SUBMIT = 16;

const isPowerOfTwo = (count: number) => (count & (count - 1)) === 0;

/** A plain object, as the engine's own errors are. */
export interface GpuFailure {
  code: WeftErrorCode;
  message: string;
}

interface Pipeline {
  layout: GPUBindGroupLayout;
  compiled?: GPUComputePipeline;
  /** Resolves when it is compiled, or to the reason why it was not. */
  ready: Promise<GpuFailure | void>;
}

interface Kernel {
  pipeline: Pipeline;
  buffers: GPUBindGroup;
}

/** Weft's messages end without a full stop, and WebGPU's with one. */
const failureOf =
  (code: WeftErrorCode, what: string) =>
  (cause: string): GpuFailure => ({ code, message: `${what}: ${cause.replace(/\.?\s*$/, "")}` });
const refused = failureOf("internal", "the GPU refused its work");
const lost = failureOf("device-lost", "the GPU device was lost");
const OUT_OF_MEMORY: GpuFailure = {
  code: "out-of-memory",
  message: 'the GPU is out of memory; load a smaller model, ask for a smaller context, or use backend: "cpu"',
};

// eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors
const rejectWith = (failure: GpuFailure | void) => failure && Promise.reject(failure);

/** Commands take effect in the order of the calls. They are gathered, and submitted once that order requires it. */
export class GpuDevice {
  readonly bindingBytes: number;
  /** Resolves to the first failure outside an attempt. Nothing after it can be trusted. */
  readonly failure: Promise<GpuFailure>;
  readonly #device: GPUDevice;
  readonly #templates: Record<string, string>;
  #fail!: (failure: GpuFailure) => void;
  #failed?: GpuFailure;
  /** Resolves once all commands before the latest attempt or read are known to be sound, or not. */
  #verified: Promise<unknown> = Promise.resolve();
  #encoder?: GPUCommandEncoder;
  /** Dispatches share one compute pass until a copy comes between them. */
  #pass?: GPUComputePassEncoder;
  #dispatchesSinceRead = 0;
  #compiling = new Set<Pipeline["ready"]>();
  /** The buffer that reads are mapped from, unless a read has it. */
  #staging?: GPUBuffer;

  /** `templates` replace the shaders' files of the same names. */
  static async open(adapter: GPUAdapter, templates: Record<string, string> = {}): Promise<GpuDevice> {
    // Every browser knows these two limits, and the defaults of all others suffice.
    const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
    const device = await adapter.requestDevice({
      requiredFeatures: adapter.features.has("subgroups") ? ["subgroups"] : [],
      requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
    });
    return new GpuDevice(device, templates);
  }

  private constructor(device: GPUDevice, templates: Record<string, string>) {
    const { maxBufferSize, maxStorageBufferBindingSize } = device.limits;
    this.bindingBytes = Math.min(maxBufferSize, maxStorageBufferBindingSize, MAX_BINDING_BYTES);
    this.#device = device;
    this.#templates = templates;
    this.failure = new Promise((resolve) => (this.#fail = (failure) => resolve((this.#failed ??= failure))));
    void device.lost.then(({ message }) => this.#fail(lost(message)));
    this.#openScopes();
  }

  template(name: string): string | undefined {
    return this.#templates[name];
  }

  allocate(size: number, label: string): GPUBuffer {
    return this.#device.createBuffer({ label, size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST });
  }

  free(buffer: GPUBuffer): void {
    this.submit();
    buffer.destroy();
  }

  /** Pipelines compile side by side, and the attempt that binds them waits for them. */
  compile(label: string, code: string, accesses: Uint8Array): Pipeline {
    const device = this.#device;
    const entries = Array.from(accesses, (access, binding) => {
      return { binding, visibility: COMPUTE, buffer: { type: BINDING_TYPES[access] } };
    });
    const layout = device.createBindGroupLayout({ entries });
    const compiling = device.createComputePipelineAsync({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ label, code }), entryPoint: "main" },
    });
    const pipeline: Pipeline = {
      layout,
      ready: compiling.then(
        (compiled) => void (pipeline.compiled = compiled),
        (error) => refused(messageOf(error)),
      ),
    };
    return pipeline;
  }

  /** Of the first buffer, only `size` bytes from `offset` on are bound. */
  bind(pipeline: Pipeline, all: GPUBuffer[], offset: number, size: number): Kernel {
    this.#compiling.add(pipeline.ready);
    const entries = all.map((buffer, binding) => ({
      binding,
      resource: binding ? { buffer } : { buffer, offset, size },
    }));
    return { pipeline, buffers: this.#device.createBindGroup({ layout: pipeline.layout, entries }) };
  }

  beginAttempt(): void {
    void this.#verify();
  }

  /** Rejects if anything since `beginAttempt` has failed, which leaves the device usable. */
  async endAttempt(): Promise<void> {
    const outcomes = [this.#takeErrors(), ...this.#compiling];
    this.#compiling.clear();
    const failure = (await Promise.all(outcomes)).find(Boolean);
    await this.#verified;
    await rejectWith(this.#failed ?? failure);
  }

  /** `bytes` lie in shared memory, which not every WebGPU takes. */
  write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    this.submit();
    this.#device.queue.writeBuffer(buffer, offset, bytes.slice());
  }

  copy(source: GPUBuffer, from: number, target: GPUBuffer, to: number, bytes: number): void {
    this.#outsidePass().copyBufferToBuffer(source, from, target, to, bytes);
  }

  dispatch({ pipeline, buffers }: Kernel, x: number, y: number, z: number): void {
    const pass = (this.#pass ??= this.#outsidePass().beginComputePass());
    pass.setPipeline(pipeline.compiled!);
    pass.setBindGroup(0, buffers);
    pass.dispatchWorkgroups(x, y, z);
    const count = ++this.#dispatchesSinceRead;
    if (count >= FIRST_SUBMIT && isPowerOfTwo(count)) this.submit();
  }

  submit(): void {
    if (this.#encoder) this.#device.queue.submit([this.#outsidePass().finish()]);
    this.#encoder = undefined;
  }

  /** Waits for all commands so far. The bytes are given only if none of those has failed. */
  async read(source: GPUBuffer, offset: number, bytes: number): Promise<Uint8Array> {
    let staging = this.#staging;
    this.#staging = undefined;
    const isNew = !staging || staging.size < bytes;
    if (!staging || isNew) {
      staging?.destroy();
      this.beginAttempt();
      staging = this.#device.createBuffer({ size: 2 ** Math.ceil(Math.log2(bytes)), usage: MAP_READ | COPY_DST });
    }
    this.copy(source, offset, staging, 0, bytes);
    this.submit();
    this.#dispatchesSinceRead = 0;
    const mapped = staging.mapAsync(MAP_READ, 0, bytes).catch((error) => lost(messageOf(error)));
    await (isNew ? this.endAttempt() : this.#verify());
    const failure = await mapped;
    // A read can fail before the device has reported that it is lost.
    if (failure) this.#fail(failure);
    await rejectWith(this.#failed);
    const result = new Uint8Array(staging.getMappedRange(0, bytes).slice(0));
    staging.unmap();
    this.#keep(staging);
    return result;
  }

  /** Waits until all commands so far are done, and so have had their chance to fail. */
  async settle(): Promise<void> {
    await Promise.all([this.#verify(), this.#device.queue.onSubmittedWorkDone().catch(() => {})]);
    await rejectWith(this.#failed);
  }

  destroy(): void {
    this.#device.destroy();
  }

  #keep(staging: GPUBuffer): void {
    this.#staging?.destroy();
    this.#staging = staging;
  }

  #outsidePass(): GPUCommandEncoder {
    this.#pass?.end();
    this.#pass = undefined;
    return (this.#encoder ??= this.#device.createCommandEncoder());
  }

  #openScopes(): void {
    for (const filter of ERROR_FILTERS.toReversed()) this.#device.pushErrorScope(filter);
  }

  /** Submits, and resolves to what has gone wrong since the last call. */
  async #takeErrors(): Promise<GpuFailure | void> {
    this.submit();
    const popped = Promise.all(ERROR_FILTERS.map(() => this.#device.popErrorScope()));
    this.#openScopes();
    try {
      const [memory, ...others] = await popped;
      const other = others.find(Boolean);
      return memory ? OUT_OF_MEMORY : other ? refused(other.message) : undefined;
    } catch (error) {
      this.#fail(lost(messageOf(error)));
    }
  }

  #verify(): Promise<unknown> {
    const checked = this.#takeErrors().then((failure) => failure && this.#fail(failure));
    return (this.#verified = Promise.all([this.#verified, checked]).then(() => {}));
  }
}
