// Files dropped on a tensor go to it, and one dropped on the store is made ready to upload.
// Dropped elsewhere, their tensors go to the inputs by name.

import { byId } from "./dom.js";
import { readFile } from "./file-reader.js";

export function acceptDrops(currentForm, uploadForm) {
  const fields = () => currentForm()?.tensorFields ?? [];
  const fieldUnder = ({ target }) => fields().find(({ root }) => root.contains(target));
  const light = (target) => {
    for (const root of [byId("store"), ...fields().map(({ root }) => root)]) {
      root.classList.toggle("drop-target", root.contains(target));
    }
  };
  const onFiles = (type, action) =>
    addEventListener(type, (event) => {
      // A file input takes its own drops.
      if (!event.dataTransfer.types.includes("Files") || event.target.type === "file") return;
      event.preventDefault();
      action(event);
    });

  onFiles("dragover", (event) => light(event.target));
  onFiles("dragleave", () => light(null));
  onFiles("drop", (event) => {
    light(null);
    if (byId("store").contains(event.target)) return uploadForm.take(event.dataTransfer.files[0]);
    const first = fields().indexOf(fieldUnder(event));
    [...event.dataTransfer.files].forEach((file, index) => {
      // Several files fill the tensors in order, from the one that they were dropped on.
      if (first >= 0) fields()[first + index]?.useFile(file.name, readFile(file));
      else currentForm()?.openFile(file, fields()[index]);
    });
  });
}
