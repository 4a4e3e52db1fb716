@id("recent-low-igg")
@cite("13.4")
@advice("Hold the case, and say in #intake-alerts which document is missing or invalid.")
forbid (principal, action == Action::"SubmitAuthorization", resource)
when { context.diagnoses.contains("D83.9") }
unless {
    context has lab &&
    context.lab.igg.lessThan(decimal("400.0")) &&
    context.lab.collected >= context.six_months_ago
};
