// A proxy on loopback that spoils the first requests, and passes the rest to the real server.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";

export const PREFIX = "/behind/proxy";
export const drop = (response) => response.socket.destroy();
export const overloaded = (headers) => (response) =>
  response.writeHead(503, headers).end('{"code": "OVERLOADED", "detail": "No room."}');

/** Each fault answers one request. `seen` has the path of each. It ends with the test. */
export async function flaky(test, ...faults) {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(request.url);
    const fault = faults.shift();
    if (fault) return request.resume().on("end", () => fault(response));
    const target = process.env.TENSORWIRE_URL + request.url.slice(PREFIX.length);
    const { method, headers } = request;
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    request.pipe(forward(target, { method, headers, agent: false }, relay));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  test.after(stop);
  return { url: `http://127.0.0.1:${server.address().port}${PREFIX}/`, seen, stop };
}

/** Tells `onSet` of each timer that is set during the test, so that none need be waited for. */
export function watchTimers(test, onSet) {
  const set = setTimeout;
  test.mock.method(globalThis, "setTimeout", (callback, ms, ...values) => {
    onSet(ms, callback);
    return set(callback, ms, ...values);
  });
}
