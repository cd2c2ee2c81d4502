// Fits a scikit-learn pipeline to a DataFrame whose labels are text, and classifies flowers that Node describes.
import { kwargs, spawn } from "tensorspan";

await using py = await spawn();
const pd = await py.import("pandas");
const sklearn = await py.import("sklearn");

// The result is a plain object, in which the DataFrame is a handle and the arrays of text are arrays of strings.
const iris = await sklearn.datasets.load_iris(kwargs({ as_frame: true }));
using flowers = await py.eval`${iris.data}.assign(species=${iris.target_names}[${iris.target}])`;
const [train, test] = await sklearn.model_selection.train_test_split(
  flowers,
  kwargs({ test_size: 0.4, stratify: flowers.species, random_state: 1 }),
);

using model = await sklearn.pipeline.make_pipeline(
  await sklearn.preprocessing.StandardScaler(),
  await sklearn.linear_model.LogisticRegression(kwargs({ C: 0.5 })),
);
await model.fit(await py.getitem(train, iris.feature_names), train.species);

const predicted: string[] = await model.predict(await py.getitem(test, iris.feature_names));
const report = await sklearn.metrics.classification_report(test.species, predicted, kwargs({ output_dict: true }));
console.log(`Predicted: ${predicted.join(" ")}`);
console.log(`Accuracy: ${report.accuracy.toFixed(4)}`);

const measurements = [
  [5, 3.5, 1.4, 0.2],
  [6, 2.8, 4.3, 1.3],
  [7, 3, 6, 2.2],
];
using found = await pd.DataFrame(measurements, kwargs({ columns: iris.feature_names }));
const species: string[] = await model.classes_;
using probabilities = await model.predict_proba(found);
for (const row of probabilities.toArray()) {
  console.log(species.map((name, column) => `${name} ${row[column].toFixed(4)}`).join(", "));
}
