// Writes libtorch-2.8.pt with libtorch's torch::save. Run make.py afterwards, which records its values.
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/serialize.h>

int main() {
  namespace nn = torch::nn;
  const nn::Sequential net(nn::Linear(nn::LinearOptions(2, 3).bias(false)), nn::BatchNorm1d(3));
  torch::save(net, "libtorch-2.8.pt");
}
