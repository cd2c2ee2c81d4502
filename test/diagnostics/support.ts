import { onTestFinished } from "vitest";

/** Gathers the messages of the library's warnings until the test ends. */
export function collectWarnings() {
  const messages: string[] = [];
  const listener = ({ name, message }) => name === "TensorspanWarning" && messages.push(message);
  process.on("warning", listener);
  onTestFinished(() => void process.off("warning", listener));
  return messages;
}
