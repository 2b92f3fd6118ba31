"""What a namespace demands of new pods: Pod Security, LimitRanges and ResourceQuotas."""
