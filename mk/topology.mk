# The real programs that the topology tests run: ibnetdiscover on a simulated
# fabric, and slurmctld as the judge of our topology.conf.
TOOLS += tools-topology

tools-topology:
	@$(call apt,ibsim-utils infiniband-diags slurmctld slurm-client munge iproute2)
