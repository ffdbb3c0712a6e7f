# A cluster of three nodes, which clients in Kubernetes reach at klamm:9092. Set the image, then:
#
#   kubectl create secret generic klamm --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl apply -f config/kubernetes.yaml

apiVersion: v1
kind: Service
metadata:
  name: klamm
spec:
  selector:
    app.kubernetes.io/name: klamm
  ports:
    - name: kafka
      port: 9092
---
apiVersion: v1
kind: Service
metadata:
  name: klamm-nodes
spec:
  clusterIP: None
  # No node is ready before it has found the others.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: klamm
  ports:
    - name: kafka
      port: 9092
    - name: http
      port: 9644
    - name: peer
      port: 9645
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: klamm
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: klamm
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: klamm
spec:
  serviceName: klamm-nodes
  replicas: 3
  # They start together, since one alone has no quorum. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: klamm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: klamm
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: klamm
      containers:
        - name: klamm
          image: klamm
          args:
            - serve
            - --node-id=$(INDEX)
            - --advertise=$(POD).klamm-nodes.$(NAMESPACE).svc:9092
            - --peer-listen=:9645
            - --peer-advertise=$(POD).klamm-nodes:9645
            # Further pods join through these, so the list stays as it is when the set grows.
            - --join=klamm-0.klamm-nodes:9645,klamm-1.klamm-nodes:9645,klamm-2.klamm-nodes:9645
            - --secret-file=/etc/klamm-secret/secret
          env:
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # Kubernetes sets this label from 1.28 on.
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - name: kafka
              containerPort: 9092
            - name: http
              containerPort: 9644
            - name: peer
              containerPort: 9645
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/klamm
            - name: secret
              mountPath: /etc/klamm-secret
              readOnly: true
      volumes:
        - name: secret
          secret:
            secretName: klamm
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
