import tensorspan

kept = []


def quantize(values, name):
    kept.append(tensorspan.quantize(values, name))
    return kept[-1]


def clear(packed):
    packed.blocks[...] = 0
    return repr(packed), type(packed.blocks).__module__


def dequantize(packed):
    return packed.dequantize()
