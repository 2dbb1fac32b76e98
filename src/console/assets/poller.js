// Repeats a round of requests: one at a time, and none while the tab is hidden.

const PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 10_000;
/** A pause is this many times as long as the round before it, which spares a busy broker. */
const BACK_OFF = 4;

export class Poller {
  #round;
  #timer = 0;
  /** @type {"pausing" | "running" | "running-late" | "stopped"} */
  #state = "pausing";

  /** @param {() => Promise<void>} round */
  constructor(round) {
    this.#round = round;
    document.addEventListener("visibilitychange", () => this.now());
  }

  /** Starts a round, or has one follow that which is running. */
  async now() {
    clearTimeout(this.#timer);
    if (this.#state === "running") this.#state = "running-late";
    if (this.#state !== "pausing" || document.hidden) return;
    this.#state = "running";
    const start = performance.now();
    try {
      await this.#round();
    } finally {
      this.#pause(Math.min(BACK_OFF * (performance.now() - start), LONGEST_PAUSE_MS));
    }
  }

  stop() {
    this.#state = "stopped";
  }

  /** @param {number} backOffMs */
  #pause(backOffMs) {
    if (this.#state === "stopped") return;
    const pauseMs = this.#state === "running-late" ? 0 : Math.max(PAUSE_MS, backOffMs);
    this.#state = "pausing";
    this.#timer = setTimeout(() => this.now(), pauseMs);
  }
}
