"""A forest on a DataFrame with unscaled columns, starting with no labels at all."""

from modAL.models import ActiveLearner
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from influsub_al import influence_query

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
pool, X_test, answers, y_test = train_test_split(X, y, random_state=0)

learner = ActiveLearner(RandomForestClassifier(50, random_state=0), query_strategy=influence_query)
for seed in range(4):
    positions, rows = learner.query(pool, n_instances=10, random_state=seed)
    learner.teach(rows, answers.loc[rows.index])  # in real use, ask a person
    pool = pool.drop(rows.index)

print(f"Accuracy with {len(learner.y_training)} labels: {learner.score(X_test, y_test):.3f}")
