// Starts Swagger UI.

import { SERVICE_URL } from "./address.js";

const spec = await (await fetch("openapi.json")).json();
SwaggerUIBundle({
  dom_id: "#swagger-ui",
  // Left to itself, "Try it out" would drop a proxy's path prefix.
  spec: { ...spec, servers: [{ url: SERVICE_URL }] },
  deepLinking: true,
  validatorUrl: null,
});
