# What rigfleet does to a host, in as few tasks as will do it. It gathers no facts, spares apt's slow
# module when dpkg has all that is wanted, and pulls the image while it fetches the weights.
- hosts: all
  become: true
  gather_facts: false
  serial: "{{ batches }}"
  tasks:
    - name: Vendors' repositories
      copy: {src: "{{ files }}{{ item }}", dest: "{{ item }}", mode: "644"}
      loop:
        - /etc/apt/keyrings/rigfleet-nvidia.gpg
        - /etc/apt/keyrings/rigfleet-container_toolkit.gpg
        - /etc/apt/sources.list.d/rigfleet-nvidia.list
        - /etc/apt/sources.list.d/rigfleet-container_toolkit.list
      register: repositories

    - name: Modules' settings
      copy: {src: "{{ files }}{{ item }}", dest: "{{ item | dirname }}/", mode: "644"}
      loop:
        - /etc/modprobe.d/rigfleet-nouveau.conf
        - /etc/modules-load.d/rigfleet-nvidia.conf
      register: modules

    - name: Persistence mode
      copy:
        src: "{{ files }}/etc/systemd/system/nvidia-persistenced.service.d/rigfleet.conf"
        dest: /etc/systemd/system/nvidia-persistenced.service.d/
        mode: "644"
      register: persistence

    - name: Docker's settings, before it first starts
      copy: {src: "{{ files }}/etc/docker/daemon.json", dest: /etc/docker/, mode: "644"}
      register: daemon

    - name: What is installed and held
      command:
        argv:
          - dpkg-query
          - -Wf
          - ${db:Status-Status}:${Package} ${db:Status-Status}:${Package}=${Version} ${db:Status-Want}:${Package}\n
        expand_argument_vars: false
      register: dpkg
      changed_when: false

    - name: The driver's pin and the headers, which must come before the driver
      apt:
        name: "{{ first_packages }}"
        install_recommends: false
        update_cache: "{{ repositories is changed }}"
      when: first_packages | map("regex_replace", "^", "installed:") is not subset(dpkg.stdout.split())

    - name: Driver, NCCL, Docker and toolkit
      apt: {name: "{{ packages }}", install_recommends: false}
      register: software
      when: packages | map("regex_replace", "^", "installed:") is not subset(dpkg.stdout.split())

    - name: Holds
      command: apt-mark hold {{ held | join(" ") }}
      when: held | map("regex_replace", "^", "hold:") is not subset(dpkg.stdout.split())

    - name: Initramfs
      command: update-initramfs -u
      when: modules is changed

    - name: Load the driver
      command: {cmd: modprobe -a nvidia nvidia-uvm, creates: /sys/module/nvidia}

    - name: Persistence daemon
      systemd_service:
        name: nvidia-persistenced
        enabled: true
        state: "{{ 'restarted' if persistence is changed else 'started' }}"
        daemon_reload: "{{ persistence is changed }}"

    - name: Docker
      systemd_service:
        name: docker
        enabled: true
        state: "{{ 'restarted' if daemon is changed and software is not changed else 'started' }}"

    - name: Look for the image
      command: docker image inspect --format=found {{ image }}
      register: found
      changed_when: false
      failed_when: false

    - name: Begin to pull it
      command: docker pull {{ image }}
      async: 3600
      poll: 0
      register: pull
      when: found.rc != 0

    - name: Folder of the weights
      file: {path: "{{ model_dir }}", state: directory}

    - name: Weights
      get_url:
        url: "{{ model_url }}/{{ item.key }}"
        dest: "{{ model_dir }}/{{ item.key }}"
        checksum: sha256:{{ item.value }}
        mode: "444"
        timeout: 60
      loop: "{{ weights | dict2items }}"

    - name: Await the image
      async_status: {jid: "{{ pull.ansible_job_id }}"}
      register: pulled
      until: pulled is finished
      retries: 3600
      delay: 0.2
      when: found.rc != 0

    - name: Firewall, patch and key
      copy: {src: "{{ files }}{{ item.key }}", dest: "{{ item.key | dirname }}/", mode: "{{ item.value }}"}
      loop:
        - {key: /etc/rigfleet/firewall.nft, value: "644"}
        - {key: "{{ overlay }}", value: "644"}
        - {key: /etc/rigfleet/secrets/chat.env, value: "600"}
      register: inputs

    - name: Unit
      template:
        src: "{{ files }}/etc/systemd/system/rigfleet-chat.service"
        dest: /etc/systemd/system/rigfleet-chat.service
        mode: "644"
      register: unit

    - name: Service
      systemd_service:
        name: rigfleet-chat
        enabled: true
        state: "{{ 'restarted' if unit is changed or inputs is changed else 'started' }}"
        daemon_reload: "{{ unit is changed }}"

    - name: A right answer
      uri:
        url: http://127.0.0.1:8000/v1/completions
        method: POST
        headers: {Authorization: "Bearer {{ api_key }}"}
        body: {model: chat, prompt: "1, 2, 3, 4,", max_tokens: 6, temperature: 0}
        body_format: json
        return_content: true
      register: answer
      until: "' 5,' in answer.content | default('')"
      retries: 300
      delay: 0.2
