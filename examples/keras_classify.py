"""Train PPRGAT with plain Keras on the generated demo graph, and predict every node's class."""

import keras

from backends.tf import PPRGAT, GraphDataset
from pprcore import ppr_neighbors
from pprgat import datasets

keras.utils.set_random_seed(0)
data = datasets.load("demo")
ppr = ppr_neighbors(data.graph)
train = GraphDataset(data.features, ppr, data.labels, data.train, layers=2, repeat=10)
val, test = (GraphDataset(data.features, ppr, data.labels, nodes, layers=2) for nodes in (data.val, data.test))

model = PPRGAT(8, data.classes, weight_decay=5e-4)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
stopping = keras.callbacks.EarlyStopping("val_accuracy", patience=3, restore_best_weights=True)
model.fit(train, validation_data=val, epochs=100, callbacks=[stopping], verbose=2)

print(f"test accuracy {model.evaluate(test, verbose=0)[1]:.1%}")
print("first classes:", model.predict(GraphDataset(data.features, ppr), verbose=0).argmax(axis=1)[:10])
