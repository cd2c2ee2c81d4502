"""examples/iris in plain Python. It prints the same lines."""

import pandas as pd
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

iris = load_iris(as_frame=True)
flowers = iris.data.assign(species=iris.target_names[iris.target])
train, test = train_test_split(flowers, test_size=0.4, stratify=flowers.species, random_state=1)
model = make_pipeline(StandardScaler(), LogisticRegression(C=0.5)).fit(train[iris.feature_names], train.species)

predicted = model.predict(test[iris.feature_names])
print("Predicted:", *predicted)
print(f"Accuracy: {accuracy_score(test.species, predicted):.4f}")

found = pd.DataFrame([[5, 3.5, 1.4, 0.2], [6, 2.8, 4.3, 1.3], [7, 3, 6, 2.2]], columns=iris.feature_names)
for row in model.predict_proba(found):
    print(", ".join(f"{name} {probability:.4f}" for name, probability in zip(model.classes_, row, strict=True)))
