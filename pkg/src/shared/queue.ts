// Lines in which things wait.

/** First in, first out. `Array.shift` takes time in the length of a long array, and so does Node's `ReadableStream`. */
export class Queue<T> {
  /** The oldest items, the next one last, and the newer ones in their order. */
  #leaving: T[] = [];
  #arriving: T[] = [];

  get length(): number {
    return this.#leaving.length + this.#arriving.length;
  }

  push(item: T): void {
    this.#arriving.push(item);
  }

  peek(): T | undefined {
    if (this.#leaving.length === 0) [this.#leaving, this.#arriving] = [this.#arriving.reverse(), this.#leaving];
    return this.#leaving.at(-1);
  }

  shift(): T | undefined {
    this.peek();
    return this.#leaving.pop();
  }
}

/** Lets work begin, in the order of its arrival, for as long as the work that is under way weighs less than `capacity`. */
export class Semaphore {
  readonly #waiting = new Queue<{ weight: number; begin: () => void }>();
  #load = 0;

  constructor(readonly capacity: number) {}

  acquire(weight = 1): Promise<void> {
    return new Promise((begin) => {
      this.#waiting.push({ weight, begin });
      this.release(0);
    });
  }

  release(weight = 1): void {
    this.#load -= weight;
    for (let next; this.#load < this.capacity && (next = this.#waiting.shift());) {
      this.#load += next.weight;
      next.begin();
    }
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    await this.acquire();
    try {
      return await work();
    } finally {
      this.release();
    }
  }
}
