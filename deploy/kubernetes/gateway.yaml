# Gateways, each with a capture sidecar, on one PostgreSQL. docs/deployment.md makes the secrets and the images.
apiVersion: v1
kind: Service
metadata:
  name: openclaw
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: openclaw
  ports:
    - name: gateway
      port: 18789
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: openclaw
spec:
  serviceName: openclaw
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: openclaw
  template:
    metadata:
      labels:
        app.kubernetes.io/name: openclaw
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise every start would open the private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: openclaw-throughline:0.1.0
          args: [node, dist/index.js, gateway, --bind, lan, --port, "18789"]
          ports:
            - name: gateway
              containerPort: 18789
          # The plugin recalls from here, so this container needs the server too.
          envFrom:
            - configMapRef:
                name: throughline
            - secretRef:
                name: throughline-postgres
            - secretRef:
                name: openclaw
          volumeMounts:
            - name: state
              mountPath: /home/node/.openclaw
            - name: memory
              mountPath: /var/lib/throughline
            - name: key
              mountPath: /run/throughline
              readOnly: true
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
        - name: capture
          image: throughline:0.1.0
          args: [watch, --log-json]
          envFrom:
            - configMapRef:
                name: throughline
            - secretRef:
                name: throughline-postgres
          volumeMounts:
            # The same path as in the gateway: at another, it would count as a second installation.
            - name: state
              mountPath: /home/node/.openclaw
              readOnly: true
            - name: memory
              mountPath: /var/lib/throughline
            - name: key
              mountPath: /run/throughline
              readOnly: true
            - name: tmp
              mountPath: /tmp
          # No probe: an outage of PostgreSQL must neither restart capture nor take the gateway out of service.
          resources:
            requests:
              cpu: 20m
              memory: 96Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: key
          secret:
            secretName: throughline-key
            defaultMode: 0440
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
    # The inbox holds what is captured during an outage, so it must outlive the pod.
    - metadata:
        name: memory
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
