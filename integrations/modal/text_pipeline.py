"""Raw strings through a Pipeline. Its vocabulary grows with each `teach`, and the features stay sparse."""

from itertools import product

from modAL.models import ActiveLearner
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from influsub_al import influence_query

SUBJECTS = {
    "billing": ["invoice", "refund", "receipt", "payment"],
    "shipping": ["parcel", "courier", "delivery", "tracking"],
    "account": ["password", "login", "username", "profile"],
}
OPENINGS = ["help with my", "a question about the", "still waiting on my", "something is wrong with the"]
ENDINGS = ["please", "thanks", "as soon as you can", "again"]
topic_of = {
    f"{opening} {subject} {ending}": topic
    for topic, subjects in SUBJECTS.items()
    for opening, subject, ending in product(OPENINGS, subjects, ENDINGS)
}

pool = list(topic_of)
model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
learner = ActiveLearner(model, query_strategy=influence_query)
for seed in range(4):
    positions, texts = learner.query(pool, n_instances=12, random_state=seed)
    learner.teach(texts, [topic_of[text] for text in texts])
    pool = [text for text in pool if text not in texts]

accuracy = learner.score(pool, [topic_of[text] for text in pool])
print(f"Accuracy with {len(learner.y_training)} labels: {accuracy:.3f}")
