"""The same network in Keras: `python keras_lstm.py ARRAYS.npz`. Prints seconds per epoch, as it comes and tuned.

It runs in an environment of its own, with tensorflow-cpu and without meterlens.
"""

import sys
import time

import keras
import numpy as np
from keras import layers

UNITS, WINDOW, BINS, EMBEDDING, BATCH = 32, 5, 16, 4, 256


def network(months, channels, inputs, classes, unroll):
    steps, present = keras.Input((months, channels)), keras.Input((months,), dtype="bool")
    windows = keras.Input((inputs, WINDOW), dtype="int32")
    over_time = layers.LSTM(UNITS, unroll=unroll)(steps, mask=present)
    embedded = layers.Reshape((inputs, WINDOW * EMBEDDING))(
        layers.Embedding(inputs * (BINS + 1) + 2, EMBEDDING)(windows)
    )
    over_attributes = layers.LSTM(UNITS, unroll=unroll)(embedded)
    hidden = layers.Dense(UNITS, "relu")(layers.Concatenate()([over_time, over_attributes]))
    heads = [layers.Dense(classes)(summary) for summary in (hidden, over_time, over_attributes)]
    return keras.Model([steps, present, windows], heads)


def windows_of(bins):
    inputs = bins.shape[1]
    marks = inputs * (BINS + 1), inputs * (BINS + 1) + 1
    padded = np.pad(bins + np.arange(inputs) * (BINS + 1), ((0, 0), (WINDOW // 2,) * 2), constant_values=(marks, marks))
    return np.lib.stride_tricks.sliding_window_view(padded, WINDOW, axis=1).astype(np.int32)


def seconds_per_epoch(arrays, tuned):
    steps, labels = arrays["steps"], arrays["labels"]
    model = network(*steps.shape[1:], arrays["bins"].shape[1], int(labels.max()) + 1, unroll=tuned)
    model.compile(
        keras.optimizers.Adam(0.005, global_clipnorm=1.0, use_ema=True),
        [keras.losses.SparseCategoricalCrossentropy(from_logits=True)] * 3,
        loss_weights=[1, 0.3, 0.3],
        steps_per_execution=16 if tuned else 1,
    )
    ends = []
    timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit([steps, arrays["present"], windows_of(arrays["bins"])], [labels] * 3, BATCH, 4, 0, [timer])
    return min(np.diff(ends))


if __name__ == "__main__":
    for tuned in (False, True):
        print(seconds_per_epoch(dict(np.load(sys.argv[1])), tuned))
