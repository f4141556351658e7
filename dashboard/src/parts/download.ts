const READ_WITHIN_MS = 60_000; // a browser reads it some time after the click

export function download(name: string, pieces: Blob[]) {
  const href = URL.createObjectURL(new Blob(pieces));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), READ_WITHIN_MS);
}
