"""Times fewer labels than each peer, with the same model, split and first batch; 20 batches."""

from dataclasses import replace

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from benchmarks import held_out
from benchmarks.comparison import batch_size_for, parser_for, show_savings
from benchmarks.labelled_sets import IMAGES, NUMBERS, TABLES, TEXTS, load, logistic_for
from benchmarks.peers import PEERS
from influsub_al.models import default_model
from influsub_al.simulation.curves import replay
from influsub_al.simulation.strategies import influence

# The sets and the peers for each model. "default" is the kernel head, against logistic regression.
SETUPS = {
    "logistic": (TABLES + TEXTS + IMAGES, ["random", "margin", "badge"]),
    "forest": (TABLES, ["random", "margin"]),
    "svc": (TABLES, ["random", "margin"]),
    "ridge": (NUMBERS, ["random"]),
    "default": (TABLES + TEXTS, ["random", "margin"]),
}
OTHER_MODELS = {"forest": RandomForestClassifier(40), "svc": SVC(C=10), "ridge": Ridge()}


def main():
    parser = parser_for(__doc__, seeds=10)
    parser.add_argument("--model", choices=SETUPS, default="logistic")
    parser.add_argument("--sets", help="comma-separated; by default all that suit the model")
    parser.add_argument("--peers", help=f"comma-separated, of {', '.join(PEERS)}")
    parser.add_argument("--held-out", action="store_true", help="the sets that no constant was chosen on")
    args = parser.parse_args()
    names, peers = SETUPS[args.model]
    if args.held_out:
        names = held_out.NUMBERS if args.model == "ridge" else held_out.CLASSES
    peers = {name: PEERS[name] for name in (args.peers.split(",") if args.peers else peers)}
    results = []
    for name in args.sets.split(",") if args.sets else names:
        X, y = load(args.data, name, text_encoder="minilm")
        model = OTHER_MODELS.get(args.model, logistic_for(name))
        options = {"batch_size": batch_size_for(y), "seeds": args.seeds, "max_pool": 4000, "n_jobs": -1}
        curves = replay(model, X, y, peers, **options)
        ours = default_model("choice", X) if args.model == "default" else model
        scores = curves.scores | replay(ours, X, y, {"influence": influence}, **options).scores
        results.append(replace(curves, scores=scores))
        show_savings(name, results[-1])
    show_savings("all", results)


if __name__ == "__main__":
    main()
