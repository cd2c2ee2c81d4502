#pragma once

#include "core/compute/elementwise/arithmetic.h"
#include "core/compute/elementwise/functions.h"

#ifdef TENSORSPAN_FOR_PORTABLE
#include "core/compute/elementwise/loops.h"
#else
#include "core/compute/elementwise/vector_loops.h"
#endif

// Each operation has a row here, with the name by which TypeScript finds it, its kernel and its rules. kernels.h
// explains the rules. The order of the rows means nothing.
TENSORSPAN_BEGIN_KERNELS
namespace tensorspan::elementwise {
namespace {

constexpr UnaryOperation kUnary[] = {
    {"neg", kernel_of<Neg>},
    {"abs", kernel_of<Abs>, Gives::Real},
    {"sqr", kernel_of<Sqr>},
    {"relu", kernel_of<Relu>},
    {"sqrt", kernel_of<Sqrt>, Gives::Float},
    {"recip", kernel_of<Recip>, Gives::Float},
    {"exp", kernel_of<Exp>, Gives::Float},
    {"log", kernel_of<Log>, Gives::Float},
    {"sin", kernel_of<Sin>, Gives::Float},
    {"cos", kernel_of<Cos>, Gives::Float},
    {"tanh", kernel_of<Tanh>, Gives::Float},
    {"silu", kernel_of<Silu>, Gives::Float},
    {"gelu", kernel_of<Gelu>, Gives::Float},
    {.name = "geluTanh", .find_kernel = kernel_of<GeluTanh>, .gives = Gives::Float, .method = "gelu"},
};

constexpr BinaryOperation kBinary[] = {
    {.name = "add", .find_kernel = kernel_of<Add>, .takes_bools = true},
    {"sub", kernel_of<Sub>},
    {.name = "mul", .find_kernel = kernel_of<Mul>, .takes_bools = true},
    {"div", kernel_of<Div>, Gives::Float},
    {.name = "floorDiv", .find_kernel = kernel_of<FloorDiv>, .checks_range = true},
    {.name = "pow", .find_kernel = kernel_of<Pow>, .checks_range = true, .find_shortcut = power_shortcut},
    {"eq", kernel_of<Eq>, Gives::Bool},
    {"ne", kernel_of<Ne>, Gives::Bool},
    {"lt", kernel_of<Lt>, Gives::Bool},
    {"le", kernel_of<Le>, Gives::Bool},
    {.name = "gt", .find_kernel = kernel_of<Lt>, .gives = Gives::Bool, .swaps_operands = true},
    {.name = "ge", .find_kernel = kernel_of<Le>, .gives = Gives::Bool, .swaps_operands = true},
};

}  // namespace
}  // namespace tensorspan::elementwise
TENSORSPAN_END_KERNELS
