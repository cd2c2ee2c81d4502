export { batch, model, py } from "./model.js";
