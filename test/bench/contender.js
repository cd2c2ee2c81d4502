export default function open({ fault, digest, turns }) {
  let calls = 0;
  return {
    call() {
      if (fault === "crash") process.kill(process.pid, "SIGKILL");
      return ++calls;
    },
    check(result) {
      if (fault === "goes wrong" && result > 1) throw new Error("wrong after the rounds");
      return [digest];
    },
    sample: async () => turns?.shift() ?? [1, 2, 3, 10],
  };
}
