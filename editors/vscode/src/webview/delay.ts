// Keeps a key or a click that was meant for something else from answering a request.

/** Longer than a person's reaction, and than the pause before a held key repeats. */
export const QUIET_MS = 800;

/** Opens once the request has been in sight, with nothing pressed, for a moment. */
export class Delay {
  private opensAt = Infinity;

  close(): void {
    this.opensAt = Infinity;
  }

  start(now: number): void {
    this.opensAt = now + QUIET_MS;
  }

  /** Starts the wait again, unless the request has yet to be drawn. */
  extend(now: number): void {
    this.opensAt = Math.max(this.opensAt, now + QUIET_MS);
  }

  isOpen(now: number): boolean {
    return now >= this.opensAt;
  }

  /** A refused press starts the wait again, so that a run of them never gets through. */
  admits(pressedAt: number): boolean {
    if (this.isOpen(pressedAt)) return true;
    this.extend(pressedAt);
    return false;
  }
}
