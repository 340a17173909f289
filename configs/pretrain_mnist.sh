#!/bin/sh
# Pre-trains four RBMs on MNIST, then fine-tunes them as an autoencoder.
#
#     sh pretrain_mnist.sh MNIST_FOLDER MODELS_FOLDER [flags for every step]
#
# Run again, it goes on from where it stopped.
set -eu
if [ $# -lt 2 ]; then
    echo "usage: sh $0 MNIST_FOLDER MODELS_FOLDER [flags for every step]" >&2
    exit 2
fi
mnist=$1 models=$2
shift 2

train() {
    paddle-lite train --train_data="$mnist/train-images*" --test_data="$mnist/t10k-images*" \
        --resume --save_only_one --log_period=0 --dot_period=0 "$@"
}

below=
for level in 1 2 3 4; do
    train --config=mnist_rbm --config_args="level=$level,below=$below" --save_dir="$models/rbm$level" "$@"
    below=$models/rbm$level
done
train --config=mnist_autoencoder --config_args="rbms=$models" --save_dir="$models/autoencoder" "$@"
