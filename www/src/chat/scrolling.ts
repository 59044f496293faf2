// Scrolls a conversation along with a growing reply, for as long as the reader stays at its end.

export class Follower {
  #scroller?: HTMLElement;
  #follows = true;

  /** Watches a scrolling element and its content. Returns a function that ends this. */
  attach(scroller: HTMLElement, content: HTMLElement): () => void {
    this.#scroller = scroller;
    let lastTop = 0;
    scroller.onscroll = () => {
      if (this.#isAtEnd) this.#follows = true;
      else if (scroller.scrollTop < lastTop) this.#follows = false;
      lastTop = scroller.scrollTop;
    };
    const observer = new ResizeObserver(() => this.#follows && this.toEnd());
    for (const element of [scroller, content]) observer.observe(element);
    return () => observer.disconnect();
  }

  toStart(): void {
    this.#follows = false;
    this.#scroller!.scrollTop = 0;
  }

  toEnd(): void {
    this.#follows = true;
    this.#scroller!.scrollTop = this.#scroller!.scrollHeight;
  }

  /** Notes where an element is. The function that this returns scrolls it back there, after the content has changed. */
  pin(element: Element): () => void {
    const { top } = element.getBoundingClientRect();
    return () => {
      this.#scroller!.scrollTop += element.getBoundingClientRect().top - top;
      this.#follows = this.#isAtEnd;
    };
  }

  get #isAtEnd(): boolean {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller!;
    return scrollHeight - scrollTop - clientHeight < 2;
  }
}
