// The end of one rank's output. It is fetched by offset instead of followed, because
// a browser allows a server only a few open connections.

import { call, path } from "./api.js";

const KEEP = 256 << 10;
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[()].|[=>78cM])|[\x07\x08]/g;

export class Log {
  text = "";
  clipped = false;
  problem = "";
  #offset = -KEEP;
  #complete = false;
  #decoder = new TextDecoder();

  constructor(job, attempt, rank) {
    Object.assign(this, { job, attempt, rank });
  }

  #fetch(offset) {
    return call(path`/jobs/${this.job}/log`, { attempt: this.attempt, rank: this.rank, offset });
  }

  // update reads what is new. Once the attempt has ended, it does so one last time.
  async update(ended) {
    if (this.#complete) return;
    try {
      const response = await this.#fetch(this.#offset);
      const bytes = await response.arrayBuffer();
      const from = Number(response.headers.get("Allot-Offset"));
      this.clipped ||= from > Math.max(0, this.#offset);
      this.#offset = from + bytes.byteLength;
      this.text += this.#decoder.decode(bytes, { stream: true });
      if (this.text.length > 2 * KEEP) [this.text, this.clipped] = [this.text.slice(-KEEP), true];
      [this.problem, this.#complete] = ["", ended];
    } catch (failure) {
      this.#complete = failure.code === "forbidden";
      this.problem = this.#complete ? "Only the job's owner, its group's managers and administrators may read its output." : failure.message;
    }
  }

  // plain drops colours, and keeps the last state of each progress bar.
  plain() {
    return this.text.replace(ESCAPES, "").split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
  }

  async download() {
    const href = URL.createObjectURL(await (await this.#fetch(0)).blob());
    const download = `job-${this.job}-attempt-${this.attempt}-rank-${this.rank}.log`;
    Object.assign(document.createElement("a"), { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
