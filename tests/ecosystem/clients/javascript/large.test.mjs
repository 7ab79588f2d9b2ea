// A file past 4 GiB, whose size Node reports modulo 2^32.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { Tensorwire } from "tensorwire";

const FILE_BYTES = 2 ** 32 + 1000;

/** Tells what it was sent. A real server would take a minute to store that. */
function measure(request, response) {
  let [bytes, tail] = [0, ""];
  request.on("data", (chunk) => {
    bytes += chunk.length;
    tail = (tail + chunk.subarray(-3)).slice(-3);
  });
  request.on("end", () => response.end(JSON.stringify({ bytes, tail })));
}

test("it arrives whole, and is never held in memory", async (t) => {
  const server = createServer(measure);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  // It is sparse. On a disk, reading it would fill the page cache with zeros.
  const folder = fs.mkdtempSync("/dev/shm/tensorwire-");
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const path = `${folder}/large.npy`;
  fs.writeFileSync(path, "");
  fs.truncateSync(path, FILE_BYTES - 3);
  fs.appendFileSync(path, "end");

  const { store } = new Tensorwire(`127.0.0.1:${server.address().port}`);
  const received = await store.put("large", await fs.openAsBlob(path));
  assert.deepEqual(received, { bytes: FILE_BYTES, tail: "end" });
  const peakBytes = process.resourceUsage().maxRSS * 1024;
  assert.ok(peakBytes < FILE_BYTES / 4, `${peakBytes} bytes were in memory`);
});
