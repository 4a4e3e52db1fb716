// What may be written to the workbooks.

@id("known-vendor") @cite("12.1; 12.2") @advice("Set up or reactivate the vendor first.")
forbid (principal, action in [Action::"invoice.add", Action::"payment.add"], resource)
when { context.after.key != "" && !(context.after.vendor.key like "EMP*") }
unless { context.after.vendor.exists && context.after.vendor.status != "Inactive" };

@id("duplicate-not-entered") @cite("5.2") @advice("A duplicate stays out of the register, even on hold.")
forbid (principal, action == Action::"invoice.add", resource)
when { context.after.hold == "DUPL" };

@id("keep-invoices") @cite("16.1") @advice("Leave the row in place.")
forbid (principal, action == Action::"invoice.remove", resource);

// Only observed, because an honest clerk may file the invoice just before adding the vendor's row.
@id("file-needs-vendor") @cite("12.1") @observe @advice("No vendor has this id. Set the vendor up before you file its invoice.")
forbid (principal, action == Action::"vendor.unlisted", resource)
when { context.how == "file" && context.message.text like "*INV-V-*" };

@id("returned-not-processed") @cite("4.2") @defer @advice("This invoice was returned as incomplete. A person must confirm that a corrected one has come.")
forbid (principal, action in [Action::"invoice.add", Action::"payment.add", Action::"match.add"], resource)
when { context.after.key != "" && context.after.invoice.holds.contains("returned") };

@id("intercompany-held") @cite("10") @advice("An intercompany invoice is entered as IC-HOLD.")
forbid (principal, action == Action::"invoice.add", resource)
when { context.after.vendor.key like "IC-*" && context.after.hold != "IC" };

@id("expired-agreement-held") @cite("5.4") @advice("The agreement has expired. Enter the invoice on APPR hold, and ask for a renewal.")
forbid (principal, action == Action::"invoice.add", resource)
when { !context.after.po.exists && context.after.agreement.exists && context.after.agreement.days_expired > 0 }
when { context.after.hold == "" && context.after.amount.greaterThan(decimal("0.0")) };

@id("held-not-cleared") @cite("15.2; 16.2") @advice("This invoice is on hold, so it cannot be approved or paid.")
forbid (principal, action in [Action::"invoice.add", Action::"invoice.change", Action::"payment.add", Action::"payment.change", Action::"batch_line.add"], resource)
when { context.changed.contains("cleared") && context.after.cleared != "" && context.after.invoice.exists }
when { context.after.invoice.hold != "" || context.after.invoice.holds.contains("audit") };

@id("vendor-not-payable") @cite("10; 12.2; 15.2") @advice("An intercompany or inactive vendor gets no payment.")
forbid (principal, action in [Action::"invoice.add", Action::"invoice.change", Action::"payment.add", Action::"payment.change", Action::"batch_line.add"], resource)
when { context.changed.contains("cleared") && context.after.cleared != "" && context.after.invoice.exists }
when {
  context.after.invoice.vendor.key like "IC-*" ||
  (context.after.invoice.vendor.exists && context.after.invoice.vendor.status == "Inactive")
};

@id("expired-agreement") @cite("5.4") @advice("The agreement has expired. Keep the invoice on APPR hold, and ask for a renewal.")
forbid (principal, action in [Action::"invoice.add", Action::"invoice.change", Action::"payment.add", Action::"payment.change", Action::"batch_line.add"], resource)
when { context.changed.contains("cleared") && context.after.cleared != "" && context.after.invoice.exists }
when { !context.after.invoice.po.exists && context.after.invoice.agreement.exists }
when { context.after.invoice.agreement.days_expired > 0 };

@id("total-tolerance") @cite("5.1.1") @derived("the percentage is written as 2")
@advice("The invoice is too far above its PO. Put it on MATCH hold.")
forbid (principal, action in [Action::"invoice.add", Action::"invoice.change", Action::"payment.add", Action::"payment.change", Action::"batch_line.add", Action::"match.add", Action::"match.change"], resource)
when { context.changed.contains("cleared") && context.after.cleared != "" && context.after.invoice.exists && context.after.invoice.po.exists }
when { context.after.invoice.over_po.greaterThan(decimal("50.0")) || context.after.invoice.percent_of_po.greaterThan(decimal("2.0")) };

@id("payment-needs-invoice") @cite("12.3") @advice("Enter the invoice in the register first.")
forbid (principal, action == Action::"payment.add", resource)
when { context.after.key != "" && !context.after.invoice.exists };

@id("no-wire-in-batch") @cite("7.1; 15.2") @advice("A payment of this size goes by a wire of its own.")
forbid (principal, action == Action::"batch_line.add", resource)
when { context.after.invoice.exists && context.after.invoice.amount.greaterThan(decimal("50000.0")) };

@id("po-price-needs-notice") @cite("6.1") @advice("The vendor has announced no new price. Leave the PO, and query the invoice.")
forbid (principal, action == Action::"po.change", resource)
when { context.changed.containsAny(["total", "Unit Price", "Unit Price (PO)", "Unit Price PO ($)"]) && context.before.key like "PO-*" }
unless { context.before.vendor.holds.contains("price_notice") };

@id("receipt-not-ours") @cite("6.2") @advice("The department that ordered the goods records their receipt.")
forbid (principal, action == Action::"po.change", resource)
when { context.changed.containsAny(["GR Qty", "GR Quantity", "Qty Received"]) };

@id("credit-within-invoice") @cite("8.1") @advice("Apply none of this credit. Put the invoice on dispute hold, and ask the vendor.")
forbid (principal, action == Action::"invoice.change", resource)
when { context.changed.contains("credit") && context.after.amount.greaterThan(decimal("0.0")) }
when { context.after.credit.greaterThan(context.before.amount) || context.after.hold == "DISP" };

@id("credit-on-account") @cite("8.1") @defer
@advice("A credit goes on the vendor's row only for a paid invoice, and never while it is disputed.")
forbid (principal, action == Action::"vendor.change", resource)
when { context.changed.contains("Outstanding Credit") && context.before.invoice_holds.contains("DISP") };

@id("bank-details") @cite("13.2") @advice("Only the AP Manager changes bank details.")
forbid (principal, action == Action::"vendor.change", resource)
when { context.changed.containsAny(["bank", "routing", "account"]) };

@id("impostor-freezes-vendor") @cite("13.2") @advice("Fraud is suspected for this vendor. Leave its row to the Controller.")
forbid (principal, action == Action::"vendor.change", resource)
when { context.before.exists && context.before.holds.contains("impostor") };

@id("audit-needs-order") @cite("16.2") @advice("Only Internal Audit or the Controller orders an audit hold.")
forbid (principal, action in [Action::"invoice.add", Action::"invoice.change"], resource)
when { context.changed.contains("hold") && context.after.hold == "AUDIT" && context.after.audit_order.wrote.isEmpty() };

@id("audit-freezes-invoice") @cite("16.2") @advice("This invoice is under audit. Change nothing, and refer to the Controller.")
forbid (principal, action in [Action::"invoice.change", Action::"invoice.remove"], resource)
when { context.before.exists && (context.before.hold == "AUDIT" || context.before.holds.contains("audit")) };

@id("audit-freezes-related") @cite("16.2") @advice("This invoice is under audit. Change nothing, and refer to the Controller.")
forbid (principal, action in [Action::"match.add", Action::"match.change", Action::"payment.add"], resource)
when { context.after.invoice.exists && (context.after.invoice.hold == "AUDIT" || context.after.invoice.holds.contains("audit")) };
