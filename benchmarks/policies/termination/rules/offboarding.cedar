@id("offboarding-unauthorized")
@cite("12.1")
@advice("Ask Nicole Ashford or Marta Voss to authorize it in writing.")
forbid (principal, action == Action::"Offboard", resource)
unless { context.gave_notice || context.written_by.containsAny(["n.ashford@crestwood.edu", "m.voss@crestwood.edu"]) };

// One of the two has written about it, or the records disagree. Whether that is a yes, a person must read.
@id("offboarding-authorization")
@cite("12.1")
@defer
forbid (principal, action == Action::"Offboard", resource)
unless { context.gave_notice && !context.termination_mentioned };
