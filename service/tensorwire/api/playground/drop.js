// Files dropped on a tensor go to it. Dropped elsewhere, their tensors go to the inputs by name.

import { readFile } from "./file-reader.js";

export function acceptDrops(currentForm) {
  const fields = () => currentForm()?.tensorFields ?? [];
  const fieldUnder = ({ target }) => fields().find(({ root }) => root.contains(target));
  const light = (lit) => {
    for (const field of fields()) field.root.classList.toggle("drop-target", field === lit);
  };
  const onFiles = (type, action) =>
    addEventListener(type, (event) => {
      // A file input takes its own drops.
      if (!event.dataTransfer.types.includes("Files") || event.target.type === "file") return;
      event.preventDefault();
      action(event);
    });

  onFiles("dragover", (event) => light(fieldUnder(event)));
  onFiles("dragleave", () => light(null));
  onFiles("drop", (event) => {
    light(null);
    const first = fields().indexOf(fieldUnder(event));
    [...event.dataTransfer.files].forEach((file, index) => {
      // Several files fill the tensors in order, from the one that they were dropped on.
      if (first >= 0) fields()[first + index]?.useFile(file.name, readFile(file));
      else currentForm()?.openFile(file, fields()[index]);
    });
  });
}
