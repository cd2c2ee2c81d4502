// Reaches into fit.ipynb while it is open: lists its tensors, gives it new data, refits, and saves its plot.
import { writeFile } from "node:fs/promises";
import { connect, type Handle, randn, type Tensor } from "tensorspan";

const [name, image = "fit.png"] = process.argv.slice(2);
if (!name) throw new Error("Pass the name that %load_ext tensorspan showed.");

await using notebook = await connect(name);
console.table(await notebook.tensors());

using x = await notebook.get<Tensor>("x");
using squares = x.mul(x);
using noise = randn(x.shape, { seed: 0 });
using y = squares.mul(3).add(noise);
await notebook.set("y", y); // the notebook's array is this memory

using coefficients = await notebook.call<Tensor>("__main__:fit", [2]);
console.log("Coefficients:", coefficients.toArray());

using figure = await notebook.call<Handle>("__main__:plot");
const { "image/png": png = "" } = await notebook.mimeBundle(figure);
await writeFile(image, png, "base64");
console.log(`Wrote ${image}`);
