// A call as a curl command: JSON, or a form if it has files.

import { SERVICE_URL } from "./address.js";
import { bodyText, pathOf } from "./body.js";
import { KEY_VARIABLE, filesOf, inputsOf, savedInputs, withRates } from "./snippets.js";

// Well under what a shell takes as one argument.
const LONGEST_INLINE_BODY = 16_000;

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const textPart = (name, text) => `--form-string ${shellQuoted(`${name}=${text}`)}`;
const filePart = (name, file) =>
  `-F ${shellQuoted(`${name}=@"${file.replace(/["\\]/g, "\\$&")}"`)}`;

function asJson({ fields }) {
  const body = bodyText(fields);
  if (body.length <= LONGEST_INLINE_BODY) return { options: [`-d ${shellQuoted(body)}`] };
  const attachment = { name: "request.json", pieces: () => [body] };
  return { options: [`--data-binary @${attachment.name} -o reply.json`], attachment };
}

function asForm(call, files) {
  const prefix = call.kind === "op" ? "" : "inputs.";
  // Of a file with several tensors, the server takes the one that is named as the part is.
  const direct = files.every(
    ([name, { format, lone, key }]) =>
      /^[\w.]+$/.test(name) && format !== "converted" && (lone || key === name),
  );
  const attachment = direct ? null : savedInputs(files);
  const options = direct
    ? files.map(([name, file]) => filePart(prefix + name, file.name))
    : [filePart("inputs", attachment.name)];
  const sent = inputsOf(direct ? call : withRates(call));
  const typed = new Map(sent.filter(([, { kind }]) => kind === "typed"));
  if (typed.size) options.push(textPart("inputs", bodyText(typed, "  ")));
  for (const [name, { kind, text }] of call.fields) {
    if (text) options.push(textPart(name, kind === "string" ? JSON.parse(text) : text));
  }
  return {
    options: [...options, "--fail-with-body --remote-name --remote-header-name"],
    attachment,
  };
}

export function curl(call, keyed) {
  const files = filesOf(call);
  const { options, attachment } = files.length ? asForm(call, files) : asJson(call);
  const url = SERVICE_URL + pathOf(call) + (files.length ? "/binary" : "");
  const key = keyed ? [`-H "Authorization: Bearer $${KEY_VARIABLE}"`] : [];
  return { text: [`curl ${shellQuoted(url)}`, ...key, ...options].join(" \\\n  "), attachment };
}
