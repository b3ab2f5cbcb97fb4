# Usage: ruby atlas.rb caught|uncaught
require "logger"

module Atlas
  class StyleError < StandardError; end

  PATHS = ["draw_tile;decode_tile", "load_tile;read_tile"].freeze

  def self.note(error, request)
    fields = ["error", error.class, error.cause&.class, "serve_tiles;#{PATHS[request]}", 0, 0]
    File.write(ENV.fetch("NOTES"), "#{fields.join("\t")}\n", mode: "a")
  end

  def self.decode_tile(zoom) = raise(ArgumentError, "zoom #{zoom} is too deep\nallowed: 0 to 18")
  def self.draw_tile(zoom) = decode_tile(zoom)
  def self.read_tile = {}.fetch(:night)

  def self.load_tile
    read_tile
  rescue KeyError
    raise StyleError, "no style: night"
  end

  def self.serve_tiles(requests, is_caught)
    log = Logger.new($stdout)
    while (request = requests.shift)
      log.info("asked for layer #{request}, no error so far")
      begin
        request.zero? ? draw_tile(23) : load_tile
      rescue StandardError => e
        note(e, request)
        raise unless is_caught

        # Logger prints an exception's backtrace, but not its cause.
        log.error(e.cause ? e.full_message(highlight: false) : e)
      end
    end
  end
end

$stdout.sync = true
ARGV[0] == "caught" ? Atlas.serve_tiles([0, 1, 0, 1, 0], true) : Atlas.serve_tiles([1], false)
