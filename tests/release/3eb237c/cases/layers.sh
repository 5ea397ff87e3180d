in_each_group fabric_ring
tasklets | sort
