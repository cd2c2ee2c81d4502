import { type DLPackCapsule, fromDLPack, zeros } from "tensorspan";

export const frame = zeros([2, 2]);
/** Takes and makes capsules as an addon does. test/dlpack tries a real one. */
export const camera = {
  sharpen: (capsule: DLPackCapsule) => fromDLPack(capsule).dispose(),
  capture: () => zeros([2, 2]).toDLPack(),
};
