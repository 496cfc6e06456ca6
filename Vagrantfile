# The lab's two hosts as virtual machines, for where systemd-nspawn is not at hand.
# docs/lab.md shows how to deploy to them.
Vagrant.configure("2") do |config|
  config.vm.box = "bento/debian-13"
  config.vm.synced_folder ".", "/vagrant", disabled: true

  # CPU vLLM at TP=3 takes 4.3 GiB.
  %w[virtualbox libvirt parallels].each do |name|
    config.vm.provider name do |machine|
      machine.memory = 6144
      machine.cpus = 2
    end
  end

  %w[lab1 lab2].each do |name|
    config.vm.define name do |host|
      host.vm.hostname = name
    end
  end
end
