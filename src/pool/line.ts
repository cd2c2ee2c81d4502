interface Waiting {
  readonly serial: number;
  withdraw: (() => void) | undefined;
}

interface Link<Job> {
  job: Job;
  previous: Link<Job> | undefined;
  next: Link<Job> | undefined;
}

/** Waiting jobs, oldest first. Any of them can leave in constant time. */
export class Line<Job extends Waiting> {
  size = 0;
  #first: Link<Job> | undefined;
  #last: Link<Job> | undefined;

  get first(): Job | undefined {
    return this.#first?.job;
  }

  /** Sets the job's `withdraw`. One that comes back from a dead worker gets its old place. */
  add(job: Job): void {
    let next = job.serial < (this.#last?.job.serial ?? 0) ? this.#first : undefined;
    while (next && next.job.serial < job.serial) next = next.next;
    const link: Link<Job> = { job, previous: next ? next.previous : this.#last, next };
    this.#join(link.previous, link);
    this.#join(link, next);
    this.size++;
    job.withdraw = () => {
      job.withdraw = undefined;
      this.#join(link.previous, link.next);
      this.size--;
    };
  }

  #join(previous: Link<Job> | undefined, next: Link<Job> | undefined): void {
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
  }
}
