import { addon } from "../native/addon.js";
import type { Dialled, LinkId } from "../native/bridge.js";
import type { ControlSocket } from "./control-socket.js";
import { RingTransport } from "./ring.js";

/** Gives a server a link and a ring. Returns this side's transport, and the function that lets go of the link. */
export function openRing(server: Dialled, control: ControlSocket): [RingTransport, () => void] {
  const [link, theirLink]: [LinkId, number] = addon.openLink();
  const passing = [theirLink];
  try {
    addon.markIndependent(link, server.pid);
    const [bell, ...theirs] = addon.openRing(link);
    passing.push(...theirs, bell);
    // When the server has gone already, the end of the control socket is what reports that.
    if (control.isOpen) addon.sendDescriptors(server.fd, passing);
    const transport = new RingTransport(link, bell, control);
    // The write end of the bell stays open here, so that the bell keeps Node alive until the control socket has ended.
    const [writeEnd = -1] = passing.splice(-2);
    const closeLink = (): void => {
      addon.closeDescriptor(writeEnd);
      addon.closeLink(link);
    };
    return [transport, closeLink];
  } catch (error) {
    addon.closeLink(link);
    throw error;
  } finally {
    for (const fd of passing) addon.closeDescriptor(fd);
  }
}
