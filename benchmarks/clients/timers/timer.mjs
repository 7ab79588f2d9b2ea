// Times the JavaScript client.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Tensorwire } from "../../../javascript/src/index.js";

const service = new Tensorwire(process.argv[2]);
for await (const line of createInterface({ input: process.stdin })) {
  const [elements, seconds] = line.split(" ").map(Number);
  const x = new Float32Array(elements).fill(1);
  const [times, end] = [[], performance.now() + 1000 * seconds];
  let result;
  do {
    const start = performance.now();
    ({ result } = await service.evaluate("-x", { x }));
    times.push((performance.now() - start) / 1000);
  } while (performance.now() < end);
  assert.ok(result.data.length === elements && result.data.every((value) => value === -1));
  console.log(times.sort((a, b) => a - b)[times.length >> 1]);
}
