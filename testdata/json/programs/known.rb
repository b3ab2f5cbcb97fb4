# `heavy` and `light` both spin in `spin`. The same profile is written as Marshal and as JSON.
require 'json'
require 'stackprof'

def spin(steps)
  step = 0
  step += 1 while step < steps
end

def heavy = spin(9_000_000)

def light = spin(3_000_000)

def hoard = 100.times.map { Object.new }

metadata = { service: 'shop', build: 7, started: Time.at(0), tags: %w[a b] }
profile = StackProf.run(mode: :cpu, raw: true, interval: 4000, metadata: metadata) { [heavy, light] }
File.binwrite('ruby.dump', Marshal.dump(profile))
File.write('ruby.json', JSON.generate(profile))
StackProf.run(mode: :object, out: 'ruby-flat.dump') { hoard }
