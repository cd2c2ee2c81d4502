// What a user's program does with the package, however that was loaded. Prints what it saw.
module.exports = async function exercise({ empty, load, save, spawn, stats, tensor, zeros }) {
  const py = await spawn();
  const small = tensor([1, 2]);
  const negated = await py.call("numpy:negative", [small]);
  await py.call("numpy:copyto", [small, 7]);

  const large = zeros([1 << 20]);
  large.data.fill(3);
  const copies = async () => stats().copies + (await py.stats()).copies;
  // A worker learns from the first result which allocations to share.
  (await py.call("numpy:square", [large])).dispose();
  const before = await copies();
  const squared = await py.call("numpy:square", [large]);
  const { data } = squared;
  const bornShared = { isShared: squared.isShared, last: data.at(-1), copies: (await copies()) - before };
  squared.dispose();

  // These pages are never touched. V8 refuses to hear of more than 32 GB in one step, up or down.
  const held = Array.from({ length: 160 }, () => empty([2 ** 26]));
  held.length = 0;
  let isForgottenMemoryFreed = false;
  for (let i = 0; i < 400 && !isForgottenMemoryFreed; i++) {
    isForgottenMemoryFreed = empty([2 ** 26]).data.length > 0 && stats().liveBytes < 2 ** 32;
  }

  await save("model.zt", { weight: negated }, { compress: true, checksum: true });
  const seen = {
    node: process.versions.node,
    python: await py.call("sysconfig:get_python_version"),
    negated: Array.from(negated.data),
    writtenByPython: small.toArray(),
    bornShared,
    lastAfterDispose: data.at(-1),
    isForgottenMemoryFreed,
    loaded: (await load("model.zt")).weight.toArray(),
    loadedByPython: (await py.call("tensorspan:load", ["model.zt"])).weight.toArray(),
  };
  await py.close();
  console.log(JSON.stringify(seen));
};
