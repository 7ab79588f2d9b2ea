// Files dropped on the page go to the tensor under the pointer, or else to the first one.

export function acceptDrops(tensorFields) {
  const fieldUnder = ({ target }) =>
    tensorFields().find(({ root }) => root.contains(target)) ?? tensorFields()[0];
  const light = (lit) => {
    for (const field of tensorFields()) field.root.classList.toggle("drop-target", field === lit);
  };
  const onFiles = (type, action) =>
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      action(event);
    });

  onFiles("dragover", (event) => light(fieldUnder(event)));
  onFiles("dragleave", () => light(null));
  onFiles("drop", (event) => {
    light(null);
    // Several files fill the tensors in order, from the one that they were dropped on.
    const fields = tensorFields().slice(tensorFields().indexOf(fieldUnder(event)));
    [...event.dataTransfer.files].forEach((file, index) => fields[index]?.useFile(file));
  });
}
