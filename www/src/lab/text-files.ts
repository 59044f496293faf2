/** Unlike Blob.text(), a FileReader follows the byte-order mark of UTF-16 as well as that of UTF-8, and drops it. */
export function readText(file: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(new Error(`The file cannot be read: ${reader.error?.message}`));
    reader.readAsText(file);
  });
}
