// Bundles each library into the folder that is named, with the licences of all that went in.

import { readFile, readdir, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const [outdir] = process.argv.slice(2);
const { metafile } = await build({
  entryPoints: ["codemirror.js", "uplot.js"],
  outdir,
  bundle: true,
  format: "esm",
  minify: true,
  metafile: true,
  banner: { js: "// Built by `make playground-libraries`. See LICENSES.txt." },
});

const folderOf = (path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0];
const folders = new Set(Object.keys(metafile.inputs).map(folderOf).filter(Boolean));
const notices = [...folders].sort().map(async (folder) => {
  const { name, version } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
  const file = (await readdir(folder)).find((each) => /^licen[sc]e/i.test(each));
  const text = await readFile(`${folder}/${file}`, "utf8");
  return `${name} ${version}\n\n${text.replaceAll("\r", "").trim()}\n`;
});
await writeFile(
  `${outdir}/LICENSES.txt`,
  (await Promise.all(notices)).join(`\n${"-".repeat(80)}\n`),
);
