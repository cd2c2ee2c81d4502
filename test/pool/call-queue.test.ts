import { expect, test } from "vitest";
import { CallQueue } from "../../src/pool/call-queue.js";

test("a queue gives its calls by priority and age, whichever of them leave or come back", () => {
  const queue = new CallQueue<any>();
  const calls = Array.from({ length: 500 }, (_, i) => ({
    serial: (i * 211) % 500,
    priority: (i * 7) % 5,
    withdraw: undefined as any,
  }));
  for (const call of calls) queue.add(call);
  const left = calls.filter((_, i) => i % 3 === 0);
  for (const call of left) call.withdraw();
  for (const call of left.splice(50)) queue.add(call);
  const order: any[] = [];
  for (let call; (call = queue.first); call.withdraw()) order.push(call);
  const expected = calls.filter((call) => !left.includes(call));
  expect(order).toEqual(expected.toSorted((a, b) => b.priority - a.priority || a.serial - b.serial));
});
