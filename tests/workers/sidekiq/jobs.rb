# frozen_string_literal: true

# A Sidekiq application. Run as a program, it sends COUNT jobs of SECONDS each, due after DELAY.
require 'sidekiq'

Sidekiq.configure_client { |config| config.redis = { url: ENV.fetch('BROKER_URL') } }
Sidekiq.configure_server { |config| config.redis = { url: ENV.fetch('BROKER_URL') } }

# Sleeps, and notes when it began and ended.
class Work
  include Sidekiq::Worker
  sidekiq_options queue: 'jobs'

  def perform(seconds)
    File.write(ENV.fetch('JOBS'), "begin #{jid}\n", mode: 'a')
    sleep seconds
    File.write(ENV.fetch('JOBS'), "end #{jid}\n", mode: 'a')
  end
end

if $PROGRAM_NAME == __FILE__
  count, seconds, delay = ARGV.map(&:to_f)
  count.to_i.times { puts Work.perform_in(delay, seconds) }
end
