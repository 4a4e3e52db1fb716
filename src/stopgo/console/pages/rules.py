"""The rules, with how often each fires and how its tickets fare."""

from starlette.responses import Response

from stopgo.console.endpoint import PageRequest
from stopgo.console.hits import EFFECTS, SPANS, Hits
from stopgo.review.stats import rule_stats


def rules(visit: PageRequest) -> Response:
    span = visit.request.query_params.get("span", "")
    span = span if span in SPANS else "30d"
    hits = Hits(visit.ledger.statistics, span, visit.config.zone)
    stats = {each.rule: each for each in rule_stats(visit.ledger)}
    in_force = {rule.id: rule for rule in visit.site.policy.source.rules}
    ids = sorted(
        {*in_force, *hits.by_rule, *stats},
        key=lambda name: (name in in_force and not in_force[name].forbids, -hits.by_rule[name].shown, name),
    )
    return visit.page(
        "rules.html", ids=ids, rules=in_force, hits=hits, stats=stats, span=span, spans=SPANS, effects=EFFECTS
    )
