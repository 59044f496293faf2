/** Shared by all kinds of handle, because a handle also names the queue of calls on its object. */
let nextId = 0;

/** The engine's objects, under numbers that the caller's thread can hold. */
export class Handles<T extends { free(): void }> {
  readonly #objects = new Map<number, T>();

  add(object: T): number {
    this.#objects.set(nextId, object);
    return nextId++;
  }

  get(id: number): T {
    return this.#objects.get(id)!;
  }

  free(id: number): void {
    this.get(id).free();
    this.#objects.delete(id);
  }
}
