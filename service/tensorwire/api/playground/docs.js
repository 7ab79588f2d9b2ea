// Starts Swagger UI.

import { SERVICE_URL } from "./address.js";

/** Swagger's own filter looks only at the names of groups. */
function opsFilter(groups, phrase) {
  const wanted = phrase.trim().toLowerCase();
  const matches = (each) =>
    `${each.get("path")} ${each.getIn(["operation", "summary"])}`.toLowerCase().includes(wanted);
  return groups
    .map((group) => group.update("operations", (operations) => operations.filter(matches)))
    .filter((group) => group.get("operations").size > 0);
}

/** Numbers keep their digits, where Swagger would round a 64-bit integer to a float. */
function indented(json) {
  const keep = (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value);
  try {
    return JSON.stringify(JSON.parse(json, keep), null, 2);
  } catch {
    return json;
  }
}

const responseBody = (Original, system) => (props) => {
  const { createElement } = system.React;
  if (!/json/.test(props.contentType) || !props.content) return createElement(Original, props);
  const Code = system.getComponent("HighlightCode", true);
  const options = { language: "json", canCopy: true, downloadable: true, fileName: "reply.json" };
  const code = createElement(Code, options, indented(props.content));
  return createElement("div", null, createElement("h5", null, "Response body"), code);
};

/** One form serves two routes. Swagger would send each of them every field, even an empty one. */
function withoutUnusedFields(request) {
  const { url, body } = request;
  if (!(body instanceof FormData)) return request;
  const unused = url.includes("/pipeline/") ? "program" : "steps";
  request.body = new FormData();
  for (const [name, value] of body) {
    const isUnchosenFile = name === "inputs" && typeof value === "string";
    if (name !== unused && value !== "" && !isUnchosenFile) request.body.append(name, value);
  }
  return request;
}

const spec = await (await fetch("openapi.json")).json();
SwaggerUIBundle({
  dom_id: "#swagger-ui",
  // Left to itself, "Try it out" would drop a proxy's path prefix.
  spec: { ...spec, servers: [{ url: SERVICE_URL }] },
  deepLinking: true,
  validatorUrl: null,
  filter: true,
  requestInterceptor: withoutUnusedFields,
  // Open, the list of schemas takes seconds to resolve.
  defaultModelsExpandDepth: 0,
  plugins: [() => ({ fn: { opsFilter }, wrapComponents: { responseBody, FilterContainer } })],
});

/** Its box says "Filter by tag", which is no longer what it does. */
function FilterContainer(_, { React, layoutActions }) {
  const box = {
    type: "search",
    placeholder: "Filter by path or summary",
    "aria-label": "Filter the routes",
    onChange: ({ target }) => layoutActions.updateFilter(target.value),
  };
  return () =>
    React.createElement("div", { className: "wrapper filter" }, React.createElement("input", box));
}
