# Prometheus alert rules for Klamm. They assume that the scrape job is named "klamm".
groups:
  - name: klamm-broker
    rules:
      - alert: KlammDown
        expr: up{job="klamm"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: >-
            Read the end of the broker's log and start it again. It stops by itself when a sync fails, so check
            the disk as well. If it is running, check that Prometheus can reach klamm.http.listen.

      - alert: KlammDiskLow
        expr: klamm_disk_free_bytes / klamm_disk_size_bytes < 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk free"
          description: >-
            Grow the disk, or find the largest topics in klamm_topic_size_bytes and lower their retention.ms or
            retention.bytes with `klamm topic alter`.

      - alert: KlammDiskFull
        expr: klamm_disk_full == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses records because its disk is full"
          description: >-
            Grow the disk, delete a topic or lower a topic's retention. Do not delete files in the data directory.
            Consumers and commits still work, and records are accepted again without a restart.

      - alert: KlammPartitionOffline
        expr: klamm_partition_offline == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} is damaged on {{ $labels.instance }}"
          description: >-
            The partition can be neither read nor written. The broker's log names the file and the byte. Check the
            disk, then stop the broker and run `klamm check`, which says what is lost and what --salvage would keep.

      - alert: KlammCompactionFailing
        expr: increase(klamm_compaction_failures_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Compaction keeps failing on {{ $labels.instance }}"
          description: >-
            A compacted topic grows until this is fixed. The broker's log names the partition and the cause after
            "compaction failed": look for a damaged partition, or a disk with no room for a segment's copy.

      - alert: KlammConnectionsNearLimit
        expr: klamm_connections_open / klamm_connections_max > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its connections"
          description: >-
            New clients are turned away at the limit. Look for an application that opens clients and never closes
            them, or raise max.connections and the process's limit on open files.

  - name: klamm-cluster
    rules:
      - alert: KlammNoController
        expr: klamm_cluster_has_controller == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} hears from no controller"
          description: >-
            If every node says so, most voters are down: nothing can change or fail over until they are back. If
            they are lost for good, see `klamm cluster recover`. If one node says so, check its network and its
            secret.

      - alert: KlammNoLeader
        expr: max by (job) (klamm_cluster_partitions{state="leaderless"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} partitions have no leader"
          description: >-
            They can be neither read nor written. `klamm cluster status` names them and the nodes that are down.
            Start those. If they are lost for good, `klamm cluster elect` goes on from the replicas that are left.

      - alert: KlammBelowMinIsr
        expr: max by (job) (klamm_cluster_partitions{state="below_min_isr"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} partitions have too few replicas in sync to take records"
          description: >-
            Start the nodes that `klamm cluster status` shows as down, or find the disk or network that keeps a
            replica behind. Lowering min.insync.replicas lets writes go on with fewer copies.

      - alert: KlammNodeDown
        expr: max by (job) (sum by (job, instance) (klamm_cluster_nodes{state="down"})) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} nodes of the cluster are down"
          description: >-
            Start the node, with an empty directory if its disk is lost. If it is gone for good, `klamm cluster
            remove` has its replicas copied to other nodes.

      - alert: KlammUnderReplicated
        expr: max by (job) (klamm_cluster_partitions{state="under_replicated"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} partitions have a replica that is out of sync"
          description: >-
            `klamm cluster status` shows which node is behind. One that is up is still catching up, or has a slow
            disk or network: compare its klamm_journal_sync_duration_seconds with the others.

  - name: klamm-consumers
    rules:
      - alert: KlammGroupBehind
        expr: max by (job, group, topic) (klamm_group_lag_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}"
          description: >-
            Run `klamm group describe` on the group: it says whether members are missing, slow or stuck, and
            whether retention is about to delete unread records. Delete the group if it is no longer used.

      - alert: KlammGroupAbandoned
        # Consumers that choose their own partitions are not members, but their commits move.
        expr: >-
          delta(kafka_consumergroup_lag_sum[10m]) > 0
          and delta(kafka_consumergroup_current_offset_sum[10m]) == 0
          and on (job, consumergroup) kafka_consumergroup_members == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Records arrive in {{ $labels.topic }} and group {{ $labels.consumergroup }} has no member"
          description: >-
            Start the group's consumers, or remove it with `klamm group delete` if it is no longer used.

      - alert: KlammGroupProblem
        # The broker has already waited for klamm.group.problem.delay.ms.
        expr: klamm_group_problem == 1
        labels:
          severity: warning
        annotations:
          summary: "Group {{ $labels.group }} has a problem: {{ $labels.problem }}"
          description: >-
            `klamm group describe` names the members. For subscriptions_differ, give each application a group.id of
            its own. For instance_fenced, give each process a group.instance.id of its own.

      - alert: KlammFrequentRebalances
        expr: rate(klamm_group_rebalances_total[5m]) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Groups on {{ $labels.instance }} rebalance {{ $value | humanize }} times a second"
          description: >-
            Find the group whose kafka_consumergroup_members keeps changing. Look for consumers that crash, or that
            take longer than max.poll.interval.ms between polls. group.instance.id spares a restart its rebalance.
